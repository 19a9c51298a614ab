# Prometheus alert rules; metrics.md in the docs explains each. None fires for a node that is shutting down or off.
groups:
  - name: kubelet-shutdown-agent
    rules:
      - alert: KubeletShutdownAgentNotArmed
        expr: |
          kubelet_shutdown_agent_armed == 0
          unless kubelet_shutdown_agent_shutting_down == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            A shutdown of {{ $labels.instance }} would not wait for its pods.
          description: >-
            The agent holds no logind lock. "kubelet-shutdown-agent doctor" says why.

      - alert: KubeletShutdownAgentReturnStuck
        expr: |
          kubelet_shutdown_agent_return_stuck == 1
          unless kubelet_shutdown_agent_shutting_down == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.instance }} is not back in service after its shutdown or drill.
          description: >-
            "kubelet-shutdown-agent doctor" gives the API's refusal and the fix.

      - alert: KubeletShutdownAgentConfigWrong
        expr: |
          kubelet_shutdown_agent_config_wrong == 1
          unless kubelet_shutdown_agent_shutting_down == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The agent's configuration on {{ $labels.instance }} is wrong.
          description: >-
            The last good settings stand in. "kubelet-shutdown-agent doctor" names the line.

      - alert: KubeletShutdownAgentLimitBelowBudget
        expr: |
          kubelet_shutdown_agent_logind_limit_seconds < kubelet_shutdown_agent_budget_seconds
          unless kubelet_shutdown_agent_observe_only == 1
          unless kubelet_shutdown_agent_shutting_down == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            logind on {{ $labels.instance }} allows a shutdown only {{ $value }}s.
          description: >-
            That is below the budget, so pods get less grace. "kubelet-shutdown-agent doctor" names the file that sets it.

      - alert: KubeletShutdownAgentCheckFailing
        expr: |
          kubelet_shutdown_agent_doctor_check{result="fail"} == 1
          unless ignoring (check, result) kubelet_shutdown_agent_shutting_down == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            The check {{ $labels.check }} fails on {{ $labels.instance }}.
          description: >-
            "kubelet-shutdown-agent doctor" gives the fix.

      - alert: KubeletShutdownAgentShutdownNotClean
        expr: |
          kubelet_shutdown_agent_last_shutdown_outcome{outcome=~"degraded|interrupted|unclean"} == 1
          and ignoring (outcome) time() - kubelet_shutdown_agent_last_shutdown_start_timestamp_seconds < 24 * 3600
          unless ignoring (outcome) kubelet_shutdown_agent_shutting_down == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The last shutdown of {{ $labels.instance }} was {{ $labels.outcome }}.
          description: >-
            "kubelet-shutdown-agent report --list" leads to what happened.

      - alert: KubeletShutdownAgentDrillFailed
        expr: |
          kubelet_shutdown_agent_last_drill_outcome{outcome=~"degraded|interrupted"} == 1
          and ignoring (outcome) time() - kubelet_shutdown_agent_last_drill_timestamp_seconds < 7 * 24 * 3600
          unless ignoring (outcome) kubelet_shutdown_agent_shutting_down == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The last drill on {{ $labels.instance }} was {{ $labels.outcome }}.
          description: >-
            "kubelet-shutdown-agent report --list" leads to what happened. A clean drill ends this alert.

      - alert: KubeletShutdownAgentDrillOverdue
        expr: |
          time() - kubelet_shutdown_agent_last_good_drill_timestamp_seconds > 90 * 24 * 3600
          unless kubelet_shutdown_agent_shutting_down == 1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.instance }} has had no clean drill for 90 days.
          description: >-
            "kubelet-shutdown-agent drill" shows what one would do.

      - alert: KubeletShutdownAgentNeverDrilled
        expr: |
          kubelet_shutdown_agent_observe_only == 0
          unless kubelet_shutdown_agent_last_good_drill_timestamp_seconds
          unless kubelet_shutdown_agent_shutting_down == 1
        for: 7d
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.instance }} has no clean drill on record.
          description: >-
            "kubelet-shutdown-agent drill" shows what one would do.
