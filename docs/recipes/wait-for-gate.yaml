# A pod that does not start before its node's gate has opened, even when the kubelet restarts it after a reboot.
#
# On a node that the gate does not cover it waits for ever, so keep the pod to gated nodes.
# If the power fails within seconds of a container's start, kubelet 1.34.3 may start it again beside the init container
# (kubernetes/kubernetes#138514). To close that too, run this script in the container's own entry point.
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wait-for-gate}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wait-for-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wait-for-gate}
subjects:
  - {kind: ServiceAccount, name: web, namespace: default}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      initContainers:
        - name: wait-for-gate
          image: localhost/taintwise:0.2.0  # or any image with Python 3
          env:
            - {name: GATE, value: net}  # the gate's name in the policy
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          command:
            - python
            - -uc
            - |
              import json, os, pathlib, ssl, time, urllib.request

              account = pathlib.Path("/var/run/secrets/kubernetes.io/serviceaccount")
              tls = ssl.create_default_context(cafile=account / "ca.crt")
              host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
              url = f"https://{f'[{host}]' if ':' in host else host}:{port}/api/v1/nodes/{os.environ['NODE']}"
              boot_id = pathlib.Path("/proc/sys/kernel/random/boot_id").read_text().strip()

              def is_open():
                  headers = {"Authorization": f"Bearer {(account / 'token').read_text()}"}
                  with urllib.request.urlopen(urllib.request.Request(url, None, headers), timeout=10, context=tls) as reply:
                      annotations = json.load(reply)["metadata"].get("annotations", {})
                  state = json.loads(annotations.get("taintwise.dev/state", "{}"))
                  gate = state.get("gates", {}).get(os.environ["GATE"], {})
                  # No taint is not enough: just after a quick reboot, the node is as the last boot left it.
                  return gate.get("bootId") == boot_id and gate.get("served") and not gate.get("taints")

              while True:
                  try:
                      if is_open():
                          break
                      print("the gate has not opened in this boot")
                  except OSError as error:
                      print("cannot read the node:", error)
                  time.sleep(2)
      containers:
        - {name: app, image: example.com/web:1}
