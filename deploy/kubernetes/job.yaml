# Runs a batch in four shards. Replace each REPLACE_ value, and make the secret:
#   kubectl create secret generic agent --from-file=ANTHROPIC_API_KEY=./key
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agent-batch
spec:
  # Every shard writes a folder of its own here. The storage must support file locks.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: agent-batch
spec:
  completionMode: Indexed
  completions: 4 # The same as SHARDS.
  parallelism: 4
  backoffLimitPerIndex: 6
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # An evicted shard starts again, and that uses up none of its tries.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      # Another try would end the same way. Any other code, such as 75, gets one.
      - action: FailIndex
        onExitCodes:
          containerName: agent
          operator: In
          values: [1, 2, 3]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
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
          image: REPLACE_IMAGE # Built from deploy/Dockerfile, with your project's tools added.
          env:
            - name: REPOSITORY
              value: REPLACE_REPOSITORY_URL
            - name: TASKS # In that repository.
              value: tasks.jsonl
            - name: BUDGET # Dollars, for all shards and all their tries together.
              value: "40"
            - name: SHARDS
              value: "4"
            - name: DATA
              value: /data
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef:
                  name: agent
                  key: ANTHROPIC_API_KEY
          args:
            - sh
            - -euc
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))
              checkout="$DATA/checkout-$shard"
              if [ ! -d "$checkout" ]; then
                rm -rf "$checkout.new"
                git clone --quiet -- "$REPOSITORY" "$checkout.new" || exit 75
                mv "$checkout.new" "$checkout"
              fi
              cd "$checkout"
              exec agent batch --shard="$shard/$SHARDS" --max-budget-usd="$BUDGET" --out="$DATA/out" \
                --sandbox=workspace --progress=plain -- "$TASKS"
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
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
