# Runs a batch in four shards. Replace each REPLACE_ value, and make the secret:
#   kubectl create secret generic agent --from-file=ANTHROPIC_API_KEY=./key
# For a private repository, also give a token that can read it:
#   kubectl create secret generic agent-git --from-file=token=./token
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agent-batch
spec:
  # Every shard writes a folder of its own here. The class must offer ReadWriteMany and file locks, which a cluster's
  # default class seldom does, and must let user 10001 write.
  storageClassName: REPLACE_STORAGE_CLASS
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
      # Only this container gets the repository's token, and git does not store it.
      initContainers:
        - name: clone
          image: REPLACE_IMAGE
          env:
            - name: REPOSITORY # With no token in it.
              value: REPLACE_REPOSITORY_URL
            - name: DATA
              value: /data
            - name: GIT_TOKEN
              valueFrom:
                secretKeyRef:
                  name: agent-git
                  key: token
                  optional: true
          args:
            - sh
            - -euc
            - |
              if [ ! -w "$DATA" ]; then
                echo "User 10001 cannot write to $DATA. Set the owner in the storage class or on the share." >&2
                exit 2
              fi
              checkout="$DATA/checkout-$((JOB_COMPLETION_INDEX + 1))"
              if [ ! -d "$checkout" ]; then
                rm -rf "$checkout.new"
                helper='!answer() { echo username=x-access-token; echo "password=$GIT_TOKEN"; }; answer'
                git -c credential.helper="$helper" clone --quiet -- "$REPOSITORY" "$checkout.new" || exit 75
                mv "$checkout.new" "$checkout"
              fi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
      containers:
        - name: agent
          image: REPLACE_IMAGE # Built from deploy/Dockerfile, with your project's tools added.
          env:
            - name: TASKS # In the repository.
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
              cd "$DATA/checkout-$shard"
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
