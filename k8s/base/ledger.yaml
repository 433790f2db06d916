apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: ledger }
  template:
    metadata:
      labels: { app.kubernetes.io/component: ledger }
    spec:
      containers:
        - name: regatta
          args: [serve, ledger]
          envFrom:
            - configMapRef: { name: settings }
            # REGATTA_BLOBS, and the AWS_* variables for its bucket.
            - secretRef: { name: regatta-blobs }
---
apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  selector: { app.kubernetes.io/component: ledger }
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: ledger }
