# Nothing calls a worker, so it has no Service and its API stays on loopback.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-host
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: worker-host }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker-host }
    spec:
      # REGATTA_DRAIN_TIMEOUT, and a minute for stopped jobs to hand in their work.
      terminationGracePeriodSeconds: 660
      containers:
        - name: regatta
          image: regatta-worker
          args: [serve, worker-host]
          envFrom:
            - configMapRef: { name: settings }
            # Model keys, such as ANTHROPIC_API_KEY and CODEX_API_KEY.
            - secretRef: { name: regatta-agents, optional: true }
          env:
            - { name: REGATTA_CAPACITY, value: "4" }
            - { name: REGATTA_DRAIN_TIMEOUT, value: 10m }
            - name: REGATTA_TOKEN
              valueFrom:
                secretKeyRef: { name: regatta, key: host-token }
          resources:
            requests: { cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: work, mountPath: /var/lib/regatta }
            - { name: home, mountPath: /home/regatta }
      volumes:
        - { name: work, emptyDir: {} }
        - { name: home, emptyDir: {} }
        # The authority alone: jobs can read whatever their host can.
        - name: tls
          secret:
            secretName: regatta-tls
            items:
              - { key: ca.crt, path: ca.crt }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker-host
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker-host }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
  # Slowly, since a host that leaves takes its warm worktrees with it.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - { type: Pods, value: 1, periodSeconds: 300 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker-host
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: worker-host }
