# Merged into each sandbox's pod. docs/teams.md says what it may change.
spec:
  # runtimeClassName: kata
  # nodeSelector: { pool: sandboxes }
  # tolerations: [{ key: sandboxes, operator: Exists }]
  # imagePullSecrets: [{ name: registry }]
  # Only if the default image is not the project's, name the image that the program is copied from:
  # initContainers: [{ name: install, image: registry.example/agent-workspace-mcp }]
  containers:
    - name: sandbox
      imagePullPolicy: IfNotPresent
