# Takes issues in from a forge. Its token, repositories and credentials are in the secret `regatta-intake`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - intake.yaml
