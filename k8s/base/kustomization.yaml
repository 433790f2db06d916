apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - scheduler.yaml
  - parent-host.yaml
  - scoring.yaml
  - ledger.yaml
  - console.yaml
  - worker-host.yaml
  - network-policies.yaml
configMapGenerator:
  - name: settings
    literals:
      - REGATTA_SERVER=https://scheduler:7420
      - REGATTA_OPS_LISTEN=0.0.0.0:7421
      - REGATTA_TLS_CA=/etc/regatta/tls/ca.crt
# Each service's file holds only what is its own. These add the rest.
patches:
  - path: patches/every-pod.yaml
    target: { kind: Deployment }
  - path: patches/control-plane.yaml
    target: { kind: Deployment, name: scheduler|parent-host|scoring|ledger|console }
  - path: patches/database.yaml
    target: { kind: Deployment, name: scheduler|parent-host|ledger }
# Logins are kept in memory.
replicas:
  - { name: console, count: 1 }
labels:
  - pairs: { app.kubernetes.io/name: regatta }
    includeTemplates: true
