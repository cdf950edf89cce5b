# One Penstock, which clients in the cluster reach at penstock:9092. Its data lasts as long as the pod; to keep it
# longer, put a persistentVolumeClaim in place of the first emptyDir.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock
  labels:
    app.kubernetes.io/name: penstock
spec:
  # Replicas would share nothing, and clients would be spread over them.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: penstock
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "5300"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise add PENSTOCK_* variables that describe the service.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: penstock
          image: penstock:latest
          imagePullPolicy: IfNotPresent
          env:
            - name: PENSTOCK_TIER
              value: unlimited
          ports:
            - name: kafka
              containerPort: 9092
            - name: http
              containerPort: 5300
            - name: amqp
              containerPort: 5672
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: penstock
  labels:
    app.kubernetes.io/name: penstock
spec:
  selector:
    app.kubernetes.io/name: penstock
  ports:
    - { name: kafka, port: 9092, targetPort: kafka }
    - { name: http, port: 5300, targetPort: http }
    - { name: amqp, port: 5672, targetPort: amqp }
