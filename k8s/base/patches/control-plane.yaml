# The services that hold the root token and the TLS key.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: regatta
          image: regatta
          env:
            - { name: REGATTA_LISTEN, value: "0.0.0.0:7420" }
            - { name: REGATTA_TLS_CERT, value: /etc/regatta/tls/tls.crt }
            - { name: REGATTA_TLS_KEY, value: /etc/regatta/tls/tls.key }
            - name: REGATTA_TOKEN
              valueFrom:
                secretKeyRef: { name: regatta, key: root-token }
          ports:
            - { name: grpc, containerPort: 7420 }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          # Keeps serving until the Service has stopped sending it new connections.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
      volumes:
        - name: tls
          secret: { secretName: regatta-tls, defaultMode: 0440 }
