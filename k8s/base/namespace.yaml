apiVersion: v1
kind: Namespace
metadata:
  name: regatta
  labels:
    pod-security.kubernetes.io/enforce: restricted
