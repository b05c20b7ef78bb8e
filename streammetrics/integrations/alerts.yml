# Alert rules for streammetrics. `attention` is 1 for each finding that the live page lists: a change
# that is both large and more than chance, for as long as it has not mended.
groups:
  - name: streammetrics-model
    rules:
      - alert: QualityFell
        expr: streammetrics_quality_drop and ignoring (what) streammetrics_attention{what="fell"}
        for: 5m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: 'ROC AUC, or accuracy with many classes, fell by {{ $value | printf "%.2f" }}.'

      - alert: SegmentQualityFell
        expr: |
          streammetrics_segment_quality_drop
          and ignoring (what) streammetrics_segment_attention{what="fell"}
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: 'In {{ $labels.segment }}, quality fell by {{ $value | printf "%.2f" }}.'

      # Without a reference, a monitor that restarts forgets a fall that has filled its window.
      - alert: QualityBelowYesterday
        expr: streammetrics_roc_auc_score_high < streammetrics_roc_auc_score_low offset 1d - 0.03
        for: 15m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: ROC AUC is clearly below that of the same time yesterday.

      - alert: SegmentQualityBelowYesterday
        expr: |
          streammetrics_segment_roc_auc_score_high
          < streammetrics_segment_roc_auc_score_low offset 1d - 0.05
        for: 15m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: In {{ $labels.segment }}, ROC AUC is clearly below yesterday's.

      - alert: NoBetterThanChance
        expr: streammetrics_attention{what="chance"}
        for: 15m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: The scores rank rows no better than chance.

      - alert: SegmentNoBetterThanChance
        expr: streammetrics_segment_attention{what="chance"}
        for: 15m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: In {{ $labels.segment }}, the scores rank rows no better than chance.

      - alert: RequirementMissed
        expr: streammetrics_requirement_met == 0
        for: 5m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: '{{ $labels.requirement }} is missed. The live page says where.'

      - alert: ScoresConstant
        expr: streammetrics_attention{what="constant"}
        for: 2m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: The model gives every row the same score.

      - alert: ScoresInvalid
        expr: |
          increase(streammetrics_scores_skipped_total[10m]) > 5
            + 0.05 * increase(streammetrics_scores_counted_total[10m])
          or increase(streammetrics_rows_skipped_total[10m]) > 5
            + 0.05 * increase(streammetrics_rows_counted_total[10m])
          or increase(streammetrics_join_skipped_total[10m]) > 5
            + 0.05 * increase(streammetrics_join_predictions_total[10m])
        for: 2m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: Over 5% of rows are skipped, as for a NaN score or a bad label or time.

      - alert: ScoresDrifted
        expr: streammetrics_attention{what="drifted"}
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: Scores have drifted.

      - alert: SegmentScoresDrifted
        expr: streammetrics_segment_attention{what="drifted"}
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: In {{ $labels.segment }}, scores have drifted.

  - name: streammetrics-labels
    rules:
      # If labels come in batches, make the range longer than the time between two.
      - alert: LabelsStopped
        expr: |
          increase(streammetrics_rows_counted_total[15m]) == 0
          and ignoring (what) streammetrics_attention{what="no labels"}
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: No labelled row has been counted for 15 minutes.

      - alert: ScoresStopped
        expr: |
          increase(streammetrics_scores_counted_total[15m]) == 0
          and ignoring (what) streammetrics_attention{what="no scores"}
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: No score has been counted for 15 minutes.

      # A small segment may lose every row, as to NaN scores, and hardly move the total.
      - alert: SegmentStopped
        expr: streammetrics_segment_attention{what=~"no scores|no labels"}
        for: 10m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: In {{ $labels.segment }}, rows have stopped or are all invalid. Others go on.

      # With a default label, rows go on after labels stop. Thirty positives were due and none came.
      - alert: PositivesStopped
        expr: |
          streammetrics_attention{what=~"no positives|no negatives"}
          or on (job, instance, model)
          streammetrics_segment_attention{what=~"no positives|no negatives"}
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: 'Rows are being counted, but there are {{ $labels.what }}.'

      - alert: LabelsTooLate
        expr: |
          increase(streammetrics_rows_dropped_total[15m]) > 5
            + 0.01 * increase(streammetrics_rows_counted_total[15m])
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: Over 1% of rows come too late for the window. Give it a longer delay.

      # A window judges lateness by its own newest row, so it drops none if all are equally late.
      - alert: RowsOutOfView
        expr: |
          (
            increase(streammetrics_rows_counted_total[15m]) > 0
            and max_over_time(streammetrics_rows[15m]) == 0
          ) or (
            increase(streammetrics_scores_counted_total[15m]) > 0
            and max_over_time(streammetrics_scores[15m]) == 0
          )
        for: 15m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: Rows are counted, but none is in view. Check the window's delay, and the clocks.

      - alert: LabelsUnmatched
        expr: |
          increase(streammetrics_join_unmatched_total[15m]) > 5
            + 0.1 * increase(streammetrics_join_matched_total[15m])
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: Many labels find no prediction. Check their ids, and the join's ttl.

      - alert: PredictionsEvicted
        expr: increase(streammetrics_join_evicted_total[15m]) > 0
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: The join is full, so the metrics lean towards rows whose labels come soon.

  - name: streammetrics-monitor
    rules:
      - alert: WriterSilent
        expr: streammetrics_writers_silent > 0
        for: 2m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: '{{ $value }} writer(s) stopped without closing, so rows may be missing.'

      - alert: ClockAhead
        expr: streammetrics_writers_ahead > 0 or streammetrics_rows_ahead > 0
        for: 2m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: Some rows are ahead of the monitor's clock, and are left out.

      - alert: SnapshotsStale
        expr: streammetrics_snapshot_age_seconds > 120 and streammetrics_writers == 0
        for: 2m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: The folder has no recent snapshot.

      - alert: SnapshotDamaged
        expr: streammetrics_snapshots_damaged > 0
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: '{{ $value }} snapshot(s) cannot be read or merged. The log says why.'

      - alert: LinesUnreadable
        expr: |
          increase(streammetrics_bad_lines_total[10m]) > 5
            + 0.05 * increase(streammetrics_scores_counted_total[10m])
        for: 2m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: Over 5% of the log's lines cannot be counted. The live page says why.

      - alert: ReferenceUnusable
        expr: streammetrics_reference_rows == 0
        for: 5m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: The reference is empty, or has other classes or bins than the model.

      - alert: MonitorBehind
        expr: streammetrics_log_unread_bytes > 1e7
        for: 15m
        labels: {monitor: streammetrics, severity: warning}
        annotations:
          summary: The monitor has not read the log's latest lines.

      # A target that service discovery drops has no `up`. One that is replaced keeps its job.
      - alert: MonitorDown
        expr: |
          streammetrics_reading_age_seconds > 120
          or (up == 0 and on (job, instance) present_over_time(streammetrics_monitor_up[1d]))
          or on (job) (
            max by (job, model) (present_over_time(streammetrics_monitor_up[1d]))
            unless on (job, model) streammetrics_monitor_up
          )
        for: 2m
        labels: {monitor: streammetrics, severity: critical}
        annotations:
          summary: The monitor does not answer, or serves old data, so other alerts cannot fire.
