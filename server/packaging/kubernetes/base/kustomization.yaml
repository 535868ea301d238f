# Nodes that clients reach from inside the Kubernetes cluster. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nodes.yaml
  - services.yaml
  - scaling.yaml
images:
  - name: tumble
    newName: registry.example.com/tumble
    newTag: 0.2.0
