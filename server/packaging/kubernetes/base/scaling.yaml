# One node drains at a time, so that the others have room for its worlds.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tumble
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: IfHealthyBudget # in a database outage no node is ready, and none should be evicted
  selector:
    matchLabels:
      app.kubernetes.io/name: tumble
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tumble
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: tumble
  minReplicas: 3
  maxReplicas: 6
  metrics:
    # A node is full at 80%. At 50%, two nodes can take over from a third and be at 75%.
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 50
  behavior:
    # The disruption budget doesn't apply to scaling, so this is what keeps it to one node at a time.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - type: Pods
          value: 1
          periodSeconds: 180
