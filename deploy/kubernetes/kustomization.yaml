# The fleet on Kubernetes, with two replicas behind a bearer token. docs/teams.md has the rest.
#
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The project's image, as the cluster's nodes can pull it. The fleet runs it, and so does a sandbox by default.
images:
  - name: agent-workspace-mcp
    newName: agent-workspace-mcp
    newTag: latest

resources:
  - namespaces.yaml
  - rbac.yaml
  - fleet.yaml
  - network-policies.yaml

configMapGenerator:
  - name: pod-template
    namespace: agent-workspace-mcp
    files: [pod-template.yaml]

replacements:
  - source: { kind: Deployment, name: fleet, fieldPath: "spec.template.spec.containers.[name=fleet].image" }
    targets:
      - select: { kind: Deployment, name: fleet }
        fieldPaths: ["spec.template.spec.containers.[name=fleet].env.[name=MCP_DEFAULT_IMAGE_ALIAS].value"]
