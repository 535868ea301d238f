# A StatefulSet for its stable names, which are the nodes' addresses. All state is in PostgreSQL, so there is no volume.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tumble
spec:
  # There is no `replicas`, since each apply would undo the autoscaler's choice.
  serviceName: tumble-nodes
  podManagementPolicy: Parallel # a node that is down must not hold up the start of the others
  minReadySeconds: 10 # in an upgrade, lets clients settle before the next node drains
  selector:
    matchLabels:
      app.kubernetes.io/name: tumble
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tumble
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7422"
    spec:
      # SIGTERM drains the node. If this runs out first, its remaining worlds fail over instead.
      terminationGracePeriodSeconds: 120
      enableServiceLinks: false # they would be variables named TUMBLE_*, as the server's options are
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tumble
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tumble
      containers:
        - name: tumble
          image: tumble
          args: [serve]
          # A variable can refer only to those above it.
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: DOMAIN
              value: tumble-nodes.$(POD_NAMESPACE).svc
            - name: TUMBLE_ADVERTISE
              value: $(POD_NAME).$(DOMAIN):7420
            - name: TUMBLE_ADVERTISE_HTTP
              value: http://$(POD_NAME).$(DOMAIN):7421
            - name: TUMBLE_ALLOW_HOST
              value: tumble.$(POD_NAMESPACE).svc
            - name: TUMBLE_ALLOW_ORIGIN
              value: http://tumble.$(POD_NAMESPACE).svc:7421
            - name: TUMBLE_CLUSTER
              valueFrom:
                secretKeyRef:
                  name: tumble
                  key: database
            - name: TUMBLE_DATA # the image sets it, for a lone server
              value: ""
            - name: TUMBLE_SECRET_FILE
              value: /etc/tumble/tokens/secret
            - name: TUMBLE_LISTEN
              value: 0.0.0.0:7420
            - name: TUMBLE_HTTP
              value: 0.0.0.0:7421
            - name: TUMBLE_METRICS
              value: 0.0.0.0:7422
            - name: TUMBLE_LOG_FORMAT
              value: json
          ports:
            - name: rpc
              containerPort: 7420
            - name: web
              containerPort: 7421
            - name: metrics
              containerPort: 7422
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 1
            failureThreshold: 60
          # /healthz stays 200 while the database is away, so an outage restarts no node.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # The server takes its thread count and its memory budget from the limits.
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              cpu: "2"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tokens
              mountPath: /etc/tumble/tokens
              readOnly: true
      volumes:
        - name: tokens
          secret:
            secretName: tumble
            defaultMode: 0440
            items:
              - key: secret
                path: secret
