# A patch for the ConfigMap argocd-cm.
data:
  resource.customizations.health.nestkube.dev_LocalCluster: &health |
    local health = {status = "Progressing", message = "waiting for the operator"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(obj.status.conditions or {}) do
      if condition.type == "Stalled" and condition.status == "True" then
        return {status = "Degraded", message = condition.message}
      elseif condition.type == "Ready" then
        health.message = condition.message
        if condition.status == "True" then
          health.status = "Healthy"
        elseif condition.reason == "Paused" or condition.reason == "Hibernated" or condition.reason == "Stopped" then
          health.status = "Suspended"
        elseif obj.status.phase == "Degraded" then
          health.status = "Degraded"
        end
      end
    end
    return health
  resource.customizations.health.nestkube.dev_NodePool: *health
  resource.customizations.health.nestkube.dev_LocalClusterSnapshot: *health
  resource.customizations.health.nestkube.dev_LocalClusterPool: *health
  resource.customizations.health.nestkube.dev_LocalClusterClaim: *health
  resource.customizations.health.nestkube.dev_NodeFault: *health
