# An address for each node that the autoscaler may start, so there must be `maxReplicas` of these.
# `Local` keeps players' own addresses, by which the server limits connections.
apiVersion: v1
kind: Service
metadata:
  name: tumble-0
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: tumble-0
  ports:
    - {name: rpc, port: 7420, targetPort: rpc}
    - {name: web, port: 7421, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  name: tumble-1
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: tumble-1
  ports:
    - {name: rpc, port: 7420, targetPort: rpc}
    - {name: web, port: 7421, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  name: tumble-2
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: tumble-2
  ports:
    - {name: rpc, port: 7420, targetPort: rpc}
    - {name: web, port: 7421, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  name: tumble-3
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: tumble-3
  ports:
    - {name: rpc, port: 7420, targetPort: rpc}
    - {name: web, port: 7421, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  name: tumble-4
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: tumble-4
  ports:
    - {name: rpc, port: 7420, targetPort: rpc}
    - {name: web, port: 7421, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  name: tumble-5
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: tumble-5
  ports:
    - {name: rpc, port: 7420, targetPort: rpc}
    - {name: web, port: 7421, targetPort: web}
