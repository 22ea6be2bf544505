# One worker with its embedded NATS server. It needs the ConfigMap and the Secret "writeproof".
apiVersion: v1
kind: Service
metadata:
  name: writeproof
spec:
  selector:
    app.kubernetes.io/name: writeproof
  ports:
    - name: http
      port: 8422
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: writeproof
spec:
  # Never more than one, unless the Secret has NATS_URL. Each pod would have a store of its own, and
  # a retry that reached another pod would write again.
  replicas: 1
  serviceName: writeproof
  selector:
    matchLabels:
      app.kubernetes.io/name: writeproof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: writeproof
    spec:
      # Longer than the longest "timeout" of a target, so that sends in flight are recorded.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: registry.example.com/writeproof:v1
          envFrom:
            - secretRef:
                name: writeproof
          ports:
            - name: http
              containerPort: 8422
          # A worker opens and checks its store before it answers. This allows ten minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # Memory grows with the tasks that are kept: see docs/performance.md.
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/writeproof, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap:
            name: writeproof
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # Twice the default of storage.max_size.
            storage: 32Gi
