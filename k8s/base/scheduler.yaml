apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: scheduler }
  template:
    metadata:
      labels: { app.kubernetes.io/component: scheduler }
    spec:
      containers:
        - name: regatta
          args: [serve, scheduler]
          envFrom:
            - configMapRef: { name: settings }
          env:
            - { name: REGATTA_LEDGER_URL, value: "https://ledger:7420" }
            - { name: REGATTA_PARENT_HOST_URL, value: "https://parent-host:7420" }
            - { name: REGATTA_SCORING_URL, value: "https://scoring:7420" }
            - name: REGATTA_REDIS_URL
              valueFrom:
                secretKeyRef: { name: regatta, key: redis-url }
            - name: REGATTA_HOST_TOKEN
              valueFrom:
                secretKeyRef: { name: regatta, key: host-token }
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  selector: { app.kubernetes.io/component: scheduler }
  ports:
    - { name: grpc, port: 7420 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: scheduler }
