# The first address for clients: any node that is ready.
apiVersion: v1
kind: Service
metadata:
  name: tumble
spec:
  selector:
    app.kubernetes.io/name: tumble
  ports:
    - name: rpc
      port: 7420
      targetPort: rpc
    - name: web
      port: 7421
      targetPort: web
---
# Gives each node a name, POD.tumble-nodes.NAMESPACE.svc. A node may have worlds while it is not ready: before its first
# probe, and while it drains.
apiVersion: v1
kind: Service
metadata:
  name: tumble-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tumble
  ports:
    - name: rpc
      port: 7420
      targetPort: rpc
    - name: web
      port: 7421
      targetPort: web
    - name: metrics
      port: 7422
      targetPort: metrics
