# Alert rules for Prometheus. They take each cluster to be one job, whose name begins with "penstock".
groups:
  - name: penstock
    rules:
      - alert: PenstockNodeDown
        expr: up{job=~"penstock.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: PenstockNoController
        expr: sum by (job) (penstock_active_controller) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no active controller. Bring back a majority of the voters."
      - alert: PenstockOfflinePartitions
        expr: max by (job) (penstock_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have no leader. Bring back a majority of their replicas."
      - alert: PenstockUnderMinIsr
        expr: sum by (job) (penstock_under_min_isr_partitions) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} refuse writes with acks=all."
      - alert: PenstockUnderReplicated
        expr: sum by (job) (penstock_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have a replica out of sync."
      - alert: PenstockFollowerLag
        expr: max by (job, instance) (penstock_follower_lag_seconds) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A follower of {{ $labels.instance }} does not keep up. Check its disk and the network."
      - alert: PenstockFolderOffline
        expr: max by (job, instance) (penstock_offline_folders) > 0
        labels: {severity: critical}
        annotations:
          summary: "A data folder of {{ $labels.instance }} has failed."
      - alert: PenstockFolderFull
        expr: max by (job, instance) (penstock_full_folders) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes for lack of space."
      - alert: PenstockFolderFillingUp
        expr: penstock_folder_free_bytes / penstock_folder_size_bytes < 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.folder }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} left."
      - alert: PenstockDamageFound
        expr: sum by (job, instance) (increase(penstock_damage_found_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found damaged data. Its log names the file."
      - alert: PenstockCompactionFails
        expr: sum by (job, instance) (increase(penstock_compaction_failures_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Compaction fails on {{ $labels.instance }}. Its log names the cause."
      - alert: PenstockSlowFlushes
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(penstock_journal_flush_seconds_bucket[5m]))) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One flush in a hundred takes {{ $value | humanizeDuration }} on {{ $labels.instance }}."
      - alert: PenstockShardSaturated
        expr: rate(penstock_reactor_busy_seconds_total[5m]) > 0.95
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} has no time to spare."
      - alert: PenstockShardStalls
        expr: rate(penstock_reactor_stalls_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} stalls. Check whether its core is shared or throttled."
      - alert: PenstockStuckTransaction
        expr: sum by (job, instance) (penstock_held_back_partitions) > 0
        labels: {severity: warning}
        annotations:
          summary: "A transaction holds back the readers of {{ $value }} partitions on {{ $labels.instance }}."
      - alert: PenstockFewDescriptors
        expr: (process_open_fds / process_max_fds > 0.6) and on (job, instance) penstock_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its descriptors, and keeps the last of them from clients."
      - alert: PenstockUnreadRecordsExpiring
        expr: penstock_group_unread_retention_seconds < 3600 and penstock_group_lag_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Retention is about to delete records of {{ $labels.topic }} that {{ $labels.group }} has not read."
