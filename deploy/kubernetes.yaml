# Three nodes, for a PostgreSQL and a bucket of your own. It has not been run; see docs/fleet.md.
# Build and push the Dockerfile, set the image and the two URLs, and make the secret:
#   kubectl create secret generic tapegate --from-file=FOLDER
# FOLDER has a file for each of PGPASSWORD, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and your providers' keys.
apiVersion: apps/v1
kind: StatefulSet # so that a node finds its spool again
metadata: { name: tapegate }
spec:
  serviceName: tapegate
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: tapegate }
  template:
    metadata:
      labels: { app: tapegate }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their TAPEGATE_* variables are no settings
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: tapegate }
      containers:
        - name: tapegate
          image: tapegate:latest
          args: [serve, --secrets, /run/tapegate]
          env:
            - { name: HANGAR_GATEWAY_URL, value: "http://tapegate.default.svc:8788" }
            - { name: TAPEGATE_DATABASE, value: "postgresql://tapegate@db.example.com/tapegate?sslmode=require" }
            - { name: TAPEGATE_OUTBOX, value: "s3://my-bucket/tapegate" }
          ports:
            - { name: model, containerPort: 8788 }
            - { name: admin, containerPort: 8789 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          lifecycle:
            preStop: # until the Service has stopped sending calls
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/tapegate }
            - { name: secrets, mountPath: /run/tapegate, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: tapegate, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 16Gi }
---
apiVersion: v1
kind: Service
metadata: { name: tapegate }
spec:
  selector: { app: tapegate }
  ports:
    - { name: model, port: 8788 }
    - { name: admin, port: 8789 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: tapegate }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: tapegate }
---
# Sandboxes reach the model port only. Label the namespaces of your platform and Prometheus tapegate-admin=true.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: tapegate }
spec:
  podSelector:
    matchLabels: { app: tapegate }
  ingress:
    - ports: [{ port: 8788 }]
    - ports: [{ port: 8789 }]
      from:
        - namespaceSelector:
            matchLabels: { tapegate-admin: "true" }
