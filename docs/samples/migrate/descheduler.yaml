apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictPerNode: 5
profiles:
  - name: taints
    pluginConfig:
      - name: RemovePodsViolatingNodeTaints
        args:
          includedTaints: [dedicated]
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
