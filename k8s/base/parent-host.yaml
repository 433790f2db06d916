apiVersion: apps/v1
kind: Deployment
metadata:
  name: parent-host
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: parent-host }
  template:
    metadata:
      labels: { app.kubernetes.io/component: parent-host }
    spec:
      containers:
        - name: regatta
          args: [serve, parent-host]
          envFrom:
            - configMapRef: { name: settings }
---
apiVersion: v1
kind: Service
metadata:
  name: parent-host
spec:
  selector: { app.kubernetes.io/component: parent-host }
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: parent-host
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: parent-host }
