apiVersion: apps/v1
kind: Deployment
metadata:
  name: scoring
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: scoring }
  template:
    metadata:
      labels: { app.kubernetes.io/component: scoring }
    spec:
      containers:
        - name: regatta
          args: [serve, scoring]
          envFrom:
            - configMapRef: { name: settings }
---
apiVersion: v1
kind: Service
metadata:
  name: scoring
spec:
  selector: { app.kubernetes.io/component: scoring }
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scoring
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: scoring }
