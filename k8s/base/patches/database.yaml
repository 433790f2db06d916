apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: regatta
          env:
            - name: REGATTA_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: regatta, key: database-url }
