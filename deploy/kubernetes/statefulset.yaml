# Runs deploy/pipelines/dedup.yaml. docs/deploy.md makes the ConfigMap and the Secret.
apiVersion: v1
kind: Service
metadata:
  name: semel-dedup
  labels: {app.kubernetes.io/name: semel-dedup}
spec:
  clusterIP: None
  # An instance that is not ready is the one whose metrics and page are wanted.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: semel-dedup}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: semel-dedup
spec:
  serviceName: semel-dedup
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: semel-dedup}
  template:
    metadata:
      labels: {app.kubernetes.io/name: semel-dedup}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: semel
          image: semel:local
          args: [run, /etc/semel/dedup.yaml, --log-format, json]
          env:
            # A pod keeps its name, and so its place in the group and its transactional id.
            - name: SEMEL_INSTANCE
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: SEMEL_TOKEN
              valueFrom: {secretKeyRef: {name: semel-dedup, key: token}}
            - {name: KAFKA, value: "kafka:9092"}
            - {name: HBASE_ZOOKEEPER, value: "zookeeper:2181"}
            - {name: REDIS, value: "redis:6379"}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          # An outage of Kafka or a store does not fail this one: a restart would cure neither.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/semel, readOnly: true}
            - {name: state, mountPath: /var/lib/semel}
      volumes:
        - name: pipeline
          configMap: {name: semel-dedup}
        # Only the embedded store uses it. Give that a volume claim, or each new pod rebuilds it.
        - name: state
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: semel-dedup
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: semel-dedup}
