apiVersion: apps/v1
kind: Deployment
metadata:
  name: intake
spec:
  # Two at once would each write a comment, and could both take the last of a budget.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/component: intake }
  template:
    metadata:
      labels: { app.kubernetes.io/name: regatta, app.kubernetes.io/component: intake }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: regatta
          image: regatta
          args: [intake]
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: regatta-intake }
          ports:
            - { name: webhook, containerPort: 7440 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /etc/regatta/tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # It keeps a clone of each repository here.
        - { name: tmp, emptyDir: {} }
        - name: tls
          secret:
            secretName: regatta-tls
            items:
              - { key: ca.crt, path: ca.crt }
---
apiVersion: v1
kind: Service
metadata:
  name: intake
spec:
  selector: { app.kubernetes.io/component: intake }
  ports:
    - { name: webhook, port: 7440 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: intake
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: intake }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { regatta/client: "true" }
      ports: [{ port: 7440 }]
  egress:
    - ports: [{ port: 443 }]
