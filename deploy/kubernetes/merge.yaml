# Joins the shards' results in /data/out, once the job of job.yaml has ended. Its log names what is missing.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent-batch-merge
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: REPLACE_IMAGE
          env:
            - name: TASKS
              value: tasks.jsonl
            - name: DATA
              value: /data
          args:
            - sh
            - -euc
            - cd "$DATA/checkout-1" && exec agent batch merge --out="$DATA/out" -- "$TASKS"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: agent-batch
