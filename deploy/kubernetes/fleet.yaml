apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet
  namespace: agent-workspace-mcp
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      app.kubernetes.io/name: agent-workspace-mcp
  template:
    metadata:
      labels:
        app.kubernetes.io/name: agent-workspace-mcp
    spec:
      serviceAccountName: fleet
      enableServiceLinks: false
      # The pause before the stop, MCP_DRAIN_GRACE_S, and time to leave.
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: agent-workspace-mcp
      containers:
        - name: fleet
          image: agent-workspace-mcp
          imagePullPolicy: IfNotPresent
          args: [fleet]
          env:
            - { name: MCP_ENGINE, value: kubernetes }
            - { name: MCP_KUBE_NAMESPACE, value: agent-workspace-mcp-sandboxes }
            - { name: MCP_KUBE_POD_TEMPLATE, value: /config/pod-template.yaml }
            # kustomization.yaml sets it to the image above.
            - { name: MCP_DEFAULT_IMAGE_ALIAS, value: agent-workspace-mcp }
            - { name: MCP_TRANSPORT_MODE, value: streamable-http }
            - { name: MCP_HOST, value: 0.0.0.0 }
            # The name that clients use. Behind an ingress, put its address here.
            - { name: MCP_PUBLIC_URL, value: "http://fleet.agent-workspace-mcp.svc:8000" }
            # With no MCP_BEARER_TOKEN, the fleet makes one and keeps it in its Secret.
            - { name: MCP_AUTH_MODE, value: bearer }
            - { name: MCP_LOG_FORMAT, value: json }
          ports:
            - { name: http, containerPort: 8000 }
          # /healthz does not ask the API server: calls to running sandboxes go on without it.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          lifecycle:
            # Until the Service has stopped sending requests here.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            # Only this replica's audit log, which also goes to stderr.
            - { name: state, mountPath: /state }
      volumes:
        - name: config
          configMap: { name: pod-template }
        - name: state
          emptyDir: { sizeLimit: 128Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: fleet
  namespace: agent-workspace-mcp
spec:
  selector:
    app.kubernetes.io/name: agent-workspace-mcp
  ports:
    - { name: http, port: 8000, targetPort: http }
  # For clients of the MCP revisions that have sessions. A session lives in one replica.
  # An ingress needs its own affinity by address: a session's first request has no Mcp-Session-Id to hash.
  sessionAffinity: ClientIP
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleet
  namespace: agent-workspace-mcp
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: agent-workspace-mcp
