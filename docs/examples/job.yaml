# One confined command, in a pod that meets the "restricted" Pod Security Standard. Its log is the envelope.
apiVersion: batch/v1
kind: Job
metadata:
  name: leash
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: leash
          image: registry.example.com/leash:0.1.0
          args: ["run", "--json", "--require", "fs_write=kernel", "--timeout", "10m", "-c", "date > stamp; ls"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
          resources:
            limits:
              memory: 1Gi
          volumeMounts:
            - { name: workspace, mountPath: /workspace }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: workspace, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
