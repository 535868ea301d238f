# Nodes that players reach from the internet, by TLS. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - node-services.yaml
patches:
  - path: nodes.yaml
  - target:
      kind: Service
      name: tumble
    patch: |
      - {op: add, path: /spec/type, value: LoadBalancer}
      - {op: add, path: /spec/externalTrafficPolicy, value: Local}
