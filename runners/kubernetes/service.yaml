# Set the image. The Secret perfwatch-service holds PERFWATCH_DATABASE_URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: perfwatch
  namespace: perfwatch
spec:
  replicas: 2
  strategy: # once the new release has migrated the tables, the old one writes nothing, and is not ready
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: perfwatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: perfwatch}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: perfwatch}
      initContainers:
        - name: migrate # under a lock, so both replicas may run it
          image: &image registry.example.com/perfwatch-service:0.1.0
          args: [migrate]
          envFrom: &secret
            - secretRef: {name: perfwatch-service}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &scratch
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: service
          image: *image
          args: [serve, --host, 0.0.0.0]
          envFrom: *secret
          securityContext: *confined
          volumeMounts: *scratch
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe: # it stays well in an outage of the database, which a restart would not end
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # until the Service sends it no more requests
              exec: {command: [sleep, "5"]}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: perfwatch
  namespace: perfwatch
spec:
  selector: {app.kubernetes.io/name: perfwatch}
  ports:
    - {name: http, port: 8000, targetPort: http}
