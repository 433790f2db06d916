# Scales workers on the number of jobs in place of CPU, which says little while agents wait for a
# model. Every scheduler reports the same figures, so the adapter must serve `regatta_jobs` as
# `sum(max by (state) (regatta_jobs))`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: HorizontalPodAutoscaler, name: worker-host }
    patch: |
      - op: replace
        path: /spec/metrics
        value:
          - type: External
            external:
              metric: { name: regatta_jobs }
              # One less than REGATTA_CAPACITY, to keep a slot free on each host.
              target: { type: AverageValue, averageValue: "3" }
