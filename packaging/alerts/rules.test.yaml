# For "promtool test rules". Each instance is a case, and only those named "fires" may. The clock starts at 0, so
# times in the past are negative.
rule_files: [kubelet-shutdown-agent.rules.yaml]
tests:
  - name: NotArmed
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_armed{instance="fires"}
        values: 0+0x20
      - series: kubelet_shutdown_agent_shutting_down{instance="fires"}
        values: 0+0x20
      - series: kubelet_shutdown_agent_armed{instance="armed"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_armed{instance="shutting-down"}
        values: 0+0x20
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_armed{instance="off"}
        values: 0 0 stale
    alert_rule_test:
      - { alertname: KubeletShutdownAgentNotArmed, eval_time: 9m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentNotArmed
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: fires }
            exp_annotations:
              summary: A shutdown of fires would not wait for its pods.
              description: 'The agent holds no logind lock. "kubelet-shutdown-agent doctor" says why.'

  - name: ReturnStuck
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_return_stuck{instance="fires"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_return_stuck{instance="well"}
        values: 0+0x20
      - series: kubelet_shutdown_agent_return_stuck{instance="shutting-down"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x20
    alert_rule_test:
      - { alertname: KubeletShutdownAgentReturnStuck, eval_time: 4m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentReturnStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: fires }
            exp_annotations:
              summary: fires is not back in service after its shutdown or drill.
              description: '"kubelet-shutdown-agent doctor" gives the API''s refusal and the fix.'

  - name: ConfigWrong
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_config_wrong{instance="fires"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_config_wrong{instance="well"}
        values: 0+0x20
      - series: kubelet_shutdown_agent_config_wrong{instance="shutting-down"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x20
    alert_rule_test:
      - { alertname: KubeletShutdownAgentConfigWrong, eval_time: 9m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentConfigWrong
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: fires }
            exp_annotations:
              summary: The agent's configuration on fires is wrong.
              description: 'The last good settings stand in. "kubelet-shutdown-agent doctor" names the line.'

  - name: LimitBelowBudget
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_logind_limit_seconds{instance="fires"}
        values: 30+0x20
      - series: kubelet_shutdown_agent_budget_seconds{instance="fires"}
        values: 100+0x20
      - series: kubelet_shutdown_agent_logind_limit_seconds{instance="enough"}
        values: 100+0x20
      - series: kubelet_shutdown_agent_budget_seconds{instance="enough"}
        values: 100+0x20
      - series: kubelet_shutdown_agent_logind_limit_seconds{instance="observing"}
        values: 30+0x20
      - series: kubelet_shutdown_agent_budget_seconds{instance="observing"}
        values: 100+0x20
      - series: kubelet_shutdown_agent_logind_limit_seconds{instance="shutting-down"}
        values: 30+0x20
      - series: kubelet_shutdown_agent_budget_seconds{instance="shutting-down"}
        values: 100+0x20
      - series: kubelet_shutdown_agent_observe_only{instance="fires"}
        values: 0+0x20
      - series: kubelet_shutdown_agent_observe_only{instance="observing"}
        values: 1+0x20
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x20
    alert_rule_test:
      - { alertname: KubeletShutdownAgentLimitBelowBudget, eval_time: 14m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentLimitBelowBudget
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: fires }
            exp_annotations:
              summary: logind on fires allows a shutdown only 30s.
              description: 'That is below the budget, so pods get less grace. "kubelet-shutdown-agent doctor" names the file that sets it.'

  - name: CheckFailing
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_doctor_check{instance="fires",check="runtime",result="fail"}
        values: 1+0x40
      - series: kubelet_shutdown_agent_doctor_check{instance="warns",check="runtime",result="fail"}
        values: 0+0x40
      - series: kubelet_shutdown_agent_doctor_check{instance="warns",check="runtime",result="warn"}
        values: 1+0x40
      - series: kubelet_shutdown_agent_doctor_check{instance="shutting-down",check="runtime",result="fail"}
        values: 1+0x40
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x40
    alert_rule_test:
      - { alertname: KubeletShutdownAgentCheckFailing, eval_time: 29m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentCheckFailing
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, instance: fires, check: runtime, result: fail }
            exp_annotations:
              summary: The check runtime fails on fires.
              description: '"kubelet-shutdown-agent doctor" gives the fix.'

  - name: ShutdownNotClean
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="fires-degraded",outcome="degraded"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="fires-degraded"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="fires-interrupted",outcome="interrupted"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="fires-interrupted"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="fires-unclean",outcome="unclean"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="fires-unclean"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="clean",outcome="clean"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="clean"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="cancelled",outcome="cancelled"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="cancelled"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="long-ago",outcome="degraded"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="long-ago"}
        values: -86400+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="shutting-down",outcome="degraded"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds{instance="shutting-down"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_shutdown_outcome{instance="clean",outcome="degraded"}
        values: 0+0x10
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x10
    alert_rule_test:
      - { alertname: KubeletShutdownAgentShutdownNotClean, eval_time: 4m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentShutdownNotClean
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: fires-degraded, outcome: degraded }
            exp_annotations:
              summary: The last shutdown of fires-degraded was degraded.
              description: '"kubelet-shutdown-agent report --list" leads to what happened.'
          - exp_labels: { severity: warning, instance: fires-interrupted, outcome: interrupted }
            exp_annotations:
              summary: The last shutdown of fires-interrupted was interrupted.
              description: '"kubelet-shutdown-agent report --list" leads to what happened.'
          - exp_labels: { severity: warning, instance: fires-unclean, outcome: unclean }
            exp_annotations:
              summary: The last shutdown of fires-unclean was unclean.
              description: '"kubelet-shutdown-agent report --list" leads to what happened.'

  - name: DrillFailed
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="fires-degraded",outcome="degraded"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_drill_timestamp_seconds{instance="fires-degraded"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="fires-interrupted",outcome="interrupted"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_drill_timestamp_seconds{instance="fires-interrupted"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="clean",outcome="clean"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_drill_timestamp_seconds{instance="clean"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="cancelled",outcome="cancelled"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_drill_timestamp_seconds{instance="cancelled"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="long-ago",outcome="degraded"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_drill_timestamp_seconds{instance="long-ago"}
        values: -604800+0x10
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="shutting-down",outcome="degraded"}
        values: 1+0x10
      - series: kubelet_shutdown_agent_last_drill_timestamp_seconds{instance="shutting-down"}
        values: -3600+0x10
      - series: kubelet_shutdown_agent_last_drill_outcome{instance="clean",outcome="degraded"}
        values: 0+0x10
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x10
    alert_rule_test:
      - { alertname: KubeletShutdownAgentDrillFailed, eval_time: 4m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentDrillFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: fires-degraded, outcome: degraded }
            exp_annotations:
              summary: The last drill on fires-degraded was degraded.
              description: '"kubelet-shutdown-agent report --list" leads to what happened. A clean drill ends this alert.'
          - exp_labels: { severity: warning, instance: fires-interrupted, outcome: interrupted }
            exp_annotations:
              summary: The last drill on fires-interrupted was interrupted.
              description: '"kubelet-shutdown-agent report --list" leads to what happened. A clean drill ends this alert.'

  - name: DrillOverdue
    interval: 1m
    input_series:
      - series: kubelet_shutdown_agent_last_good_drill_timestamp_seconds{instance="fires"}
        values: -7862400+0x70
      - series: kubelet_shutdown_agent_last_good_drill_timestamp_seconds{instance="recent"}
        values: -7689600+0x70
      - series: kubelet_shutdown_agent_last_good_drill_timestamp_seconds{instance="shutting-down"}
        values: -7862400+0x70
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x70
    alert_rule_test:
      - { alertname: KubeletShutdownAgentDrillOverdue, eval_time: 59m, exp_alerts: [] }
      - alertname: KubeletShutdownAgentDrillOverdue
        eval_time: 61m
        exp_alerts:
          - exp_labels: { severity: info, instance: fires }
            exp_annotations:
              summary: fires has had no clean drill for 90 days.
              description: '"kubelet-shutdown-agent drill" shows what one would do.'

  - name: NeverDrilled
    interval: 4m
    input_series:
      - series: kubelet_shutdown_agent_observe_only{instance="fires"}
        values: 0+0x2600
      - series: kubelet_shutdown_agent_observe_only{instance="observing"}
        values: 1+0x2600
      - series: kubelet_shutdown_agent_observe_only{instance="drilled"}
        values: 0+0x2600
      - series: kubelet_shutdown_agent_last_good_drill_timestamp_seconds{instance="drilled"}
        values: 1+0x2600
      - series: kubelet_shutdown_agent_observe_only{instance="shutting-down"}
        values: 0+0x2600
      - series: kubelet_shutdown_agent_shutting_down{instance="shutting-down"}
        values: 1+0x2600
    alert_rule_test:
      - { alertname: KubeletShutdownAgentNeverDrilled, eval_time: 6d, exp_alerts: [] }
      - alertname: KubeletShutdownAgentNeverDrilled
        eval_time: 7d1h
        exp_alerts:
          - exp_labels: { severity: info, instance: fires }
            exp_annotations:
              summary: fires has no clean drill on record.
              description: '"kubelet-shutdown-agent drill" shows what one would do.'
