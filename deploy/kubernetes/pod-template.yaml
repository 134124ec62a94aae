# Merged into each sandbox's pod. docs/teams.md says what it may change.
spec:
  # runtimeClassName: kata
  # nodeSelector: { pool: sandboxes }
  # tolerations: [{ key: sandboxes, operator: Exists }]
  # imagePullSecrets: [{ name: registry }]
  containers:
    - name: sandbox
      imagePullPolicy: IfNotPresent
