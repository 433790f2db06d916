apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7421"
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
          ports:
            - { name: ops, containerPort: 7421 }
          # Five minutes, for migrations or for a worker that waits for the scheduler.
          startupProbe:
            grpc: { port: 7421, service: liveness }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            grpc: { port: 7421, service: liveness }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: { port: 7421 }
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /etc/regatta/tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
