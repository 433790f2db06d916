apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: console }
  template:
    metadata:
      labels: { app.kubernetes.io/component: console }
    spec:
      containers:
        - name: regatta
          args: [serve, console]
          envFrom:
            - configMapRef: { name: settings }
            # REGATTA_CONSOLE_URL, and for signing in the REGATTA_OIDC_* variables.
            - secretRef: { name: regatta-console, optional: true }
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: { app.kubernetes.io/component: console }
  ports:
    - { name: https, port: 443, targetPort: 7420, appProtocol: https }
