# Denies Regatta's pods everything but DNS and monitoring. The policies below add to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: every-pod
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: regatta }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { regatta/monitoring: "true" }
      ports: [{ port: 7421 }]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - namespaceSelector:
            matchLabels: { regatta/monitoring: "true" }
      ports: [{ port: 4317 }]
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/component: scheduler }
      ports: [{ port: 7420 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: scheduler
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: scheduler }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: regatta }
        - namespaceSelector:
            matchLabels: { regatta/client: "true" }
      ports: [{ port: 7420 }]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: regatta }
      ports: [{ port: 7420 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: behind-the-scheduler
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [parent-host, scoring, ledger] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/component: scheduler }
      ports: [{ port: 7420 }]
---
# Browsers come by an ingress in a client's namespace. The way out is for the OpenID provider.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: console
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: console }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { regatta/client: "true" }
      ports: [{ port: 7420 }]
  egress:
    - ports: [{ port: 443 }]
---
# PostgreSQL, Redis and the bucket, by port alone. Narrow it to their addresses if you can.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: storage
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [scheduler, parent-host, ledger] }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 5432 }, { port: 6379 }, { port: 443 }]
---
# EKS Pod Identity's agent, from which the ledger gets its credentials for the bucket.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pod-identity
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: ledger }
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: { cidr: 169.254.170.23/32 }
        - ipBlock: { cidr: "fd00:ec2::23/128" }
      ports: [{ port: 80 }]
---
# Models, git servers and package registries, at public addresses only. That keeps jobs from
# private networks and a cloud's metadata service. Add a rule for a private git server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker-host
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: worker-host }
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{ port: 22 }, { port: 80 }, { port: 443 }]
