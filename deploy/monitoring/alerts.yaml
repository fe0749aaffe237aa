# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: holdfast-ctrl
    rules:
      - alert: HoldfastControllerAbsent
        expr: absent(holdfast_ctrl_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of holdfast-ctrl leads, so the pods of a site that goes dark will be evicted.
      - alert: HoldfastRenewalsFailing
        expr: sum(rate(holdfast_ctrl_lease_renewal_failures_total[2m])) > sum(rate(holdfast_ctrl_lease_renewals_total[2m]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: holdfast-ctrl cannot renew the leases of silent nodes.
      - alert: HoldfastWritesStuck
        expr: max(holdfast_ctrl_outstanding_writes) > 0 and sum(rate(holdfast_ctrl_write_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing writes of holdfast-ctrl.
      - alert: HoldfastWebhookCertificateExpiring
        expr: (holdfast_ctrl_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The eviction webhook's certificate expires in {{ $value | humanizeDuration }}.
      - alert: HoldfastNodesLost
        expr: max by (pool) (holdfast_ctrl_pool_lost_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes of {{ $labels.pool }} are lost, and their pods are being replaced."
      - alert: HoldfastEvictionsBraked
        expr: max(holdfast_ctrl_braked_nodes and on (instance) holdfast_ctrl_leader == 1) > 0
        labels: {severity: critical}
        annotations:
          summary: "Most sites went dark together, so {{ $value }} nodes are held past their time limits."
      - alert: HoldfastMeshBroken
        expr: max by (pool) (holdfast_ctrl_mesh_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hubs of {{ $labels.pool }} cannot all reach each other, so a dead node there may keep its endpoints."
      - alert: HoldfastSparesMissing
        expr: max by (pool) (holdfast_ctrl_spares_missing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} lacks {{ $value }} spare pods, so a dead node there may not be replaced."
      - alert: HoldfastSiteDark
        expr: max by (pool) (holdfast_ctrl_pool_state{state="Dark"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} is dark. Nothing shows whether its nodes are alive."
      - alert: HoldfastHoldEnding
        expr: >-
          max by (pool) (holdfast_ctrl_pool_hold_ends_timestamp_seconds > 0) - time()
          < clamp_max((max by (pool) (holdfast_ctrl_pool_hold_ends_timestamp_seconds > 0) - max by (pool) (holdfast_ctrl_pool_since_timestamp_seconds)) / 4, 3 * 86400)
        labels: {severity: critical}
        annotations:
          summary: "maxHold runs out for {{ $labels.pool }} in {{ $value | humanizeDuration }}, and its pods will then be evicted."
      - alert: HoldfastNodesCutOff
        expr: max by (pool) (holdfast_ctrl_pool_cut_off_nodes) > 0 unless max by (pool) (holdfast_ctrl_pool_state{state="Dark"}) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} nodes of {{ $labels.pool }} keep their pods but get no changes."
      - alert: HoldfastSiteNotOfflineReady
        expr: max by (pool) (holdfast_ctrl_pool_offline_unready) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.pool }} would not survive a reboot without the cloud."
      - alert: HoldfastSiteCredentialsExpiring
        expr: max by (pool) (holdfast_ctrl_pool_credentials_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A certificate at {{ $labels.pool }} expires in {{ $value | humanizeDuration }}."
  - name: holdfast-hub
    rules:
      - alert: HoldfastCacheDegraded
        expr: holdfast_hub_cache_degraded == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} would not survive a reboot without the cloud."
      - alert: HoldfastKubeletSilent
        expr: holdfast_hub_kubelet_alive == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The kubelet of {{ $labels.instance }} is down, or bypasses its hub.
      - alert: HoldfastUplinkDown
        expr: holdfast_hub_uplink_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs from its cache."
      - alert: HoldfastChangesDeferred
        expr: holdfast_hub_changes_deferred == 1 and holdfast_hub_outage_flickers > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The uplink of {{ $labels.instance }} returns but does not hold, so the cloud's changes wait.
      - alert: HoldfastPoolLeaderless
        expr: holdfast_hub_pool_has_leader == 0 and holdfast_hub_pool_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear a majority of its pool."
      - alert: HoldfastSiteLeasesStalled
        expr: holdfast_hub_site_leases_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no quorum for its pool's site Leases, so nobody there holds one."
      - alert: HoldfastCertificateExpiring
        expr: holdfast_hub_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} expires in {{ $value | humanizeDuration }}.
      - alert: HoldfastGateClosed
        expr: holdfast_hub_gate_open == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits for {{ $labels.condition }}."
