# What differs between installations. The secrets are yours to create: see docs/operating/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: regatta
resources:
  - base
# components:
#   - intake
#   - scale-on-jobs   # needs Prometheus and an adapter for external metrics
images:
  - name: regatta
    newName: registry.example.com/regatta
    newTag: 0.1.0
  - name: regatta-worker
    newName: registry.example.com/regatta-worker
    newTag: 0.1.0
configMapGenerator:
  # Every pod's environment. OTEL_EXPORTER_OTLP_ENDPOINT and REGATTA_LOG belong here.
  - name: settings
    behavior: merge
    literals:
      - REGATTA_LOG_FORMAT=json
