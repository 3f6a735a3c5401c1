# For `promtool test rules`: a cluster that loses a node at 5 min and its majority at 20 min, on a disk that fills.
rule_files: [../../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'penstock_active_controller{job="penstock",instance="a",shard="0"}', values: 1x19 0x10}
      - {series: 'penstock_active_controller{job="penstock",instance="a",shard="1"}', values: 0x30}
      - {series: 'penstock_under_replicated_partitions{job="penstock",instance="a"}', values: 0x4 3x25}
      - {series: 'penstock_under_replicated_partitions{job="penstock",instance="b"}', values: 0x4 4x25}
      - {series: 'penstock_folder_size_bytes{job="penstock",instance="a",folder="/d"}', values: 100x30}
      - {series: 'penstock_folder_free_bytes{job="penstock",instance="a",folder="/d"}', values: 50x9 10x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PenstockNoController}
      - {eval_time: 14m, alertname: PenstockUnderReplicated}
      - {eval_time: 14m, alertname: PenstockFolderFillingUp}
      - eval_time: 22m
        alertname: PenstockNoController
        exp_alerts:
          - exp_labels: {severity: critical, job: penstock}
            exp_annotations: {summary: penstock has no active controller. Bring back a majority of the voters.}
      - eval_time: 16m
        alertname: PenstockUnderReplicated
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock}
            exp_annotations: {summary: 7 partitions of penstock have a replica out of sync.}
      - eval_time: 21m
        alertname: PenstockFolderFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, job: penstock, instance: a, folder: /d}
            exp_annotations: {summary: /d on a has 10% left.}
