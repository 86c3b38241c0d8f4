# One daemon on each node. Set the image, which packaging/Dockerfile builds, and the backend.
apiVersion: v1
kind: Namespace
metadata:
  name: profbpf
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: profbpf
  namespace: profbpf
data:
  profbpf.conf: |
    all = yes
    max-memory = 256M
    keep = 1d
    # Without a token it serves root, which includes root in any pod on the node's network.
    listen = 127.0.0.1:7070
    # token-file = /etc/profbpf-secrets/token
    # push = http://pyroscope.pyroscope.svc:4040
    # push-headers = /etc/profbpf-secrets/headers
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profbpf
  namespace: profbpf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: profbpf
  template:
    metadata:
      labels:
        app.kubernetes.io/name: profbpf
    spec:
      hostPID: true
      # This makes the host's name in each profile the node's, and not the pod's.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: profbpf
          image: profbpf
          imagePullPolicy: IfNotPresent
          securityContext:
            # Only a privileged container shares the node's cgroup namespace.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests: { cpu: 20m, memory: 128Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            httpGet: { host: 127.0.0.1, port: 7070, path: /healthz }
          volumeMounts:
            - { name: settings, mountPath: /etc/profbpf, readOnly: true }
            - { name: secrets, mountPath: /etc/profbpf-secrets, readOnly: true }
            - { name: recordings, mountPath: /var/lib/profbpf }
            - { name: socket, mountPath: /run/profbpf }
            - { name: sys, mountPath: /sys, readOnly: true }
      volumes:
        - { name: settings, configMap: { name: profbpf } }
        - { name: secrets, secret: { secretName: profbpf, optional: true, defaultMode: 0400 } }
        - { name: recordings, hostPath: { path: /var/lib/profbpf, type: DirectoryOrCreate } }
        - { name: socket, emptyDir: { medium: Memory } }
        - { name: sys, hostPath: { path: /sys } }
