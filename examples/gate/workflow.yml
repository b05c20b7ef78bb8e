# A workflow for GitHub Actions. The job fails if a requirement of gate.toml is missed.
name: Model gate
on: pull_request
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install -r requirements.txt # It has streammetrics[cli].
      - name: Score the holdout with both models
        run: python score.py holdout.csv
      - name: Judge the candidate
        run: >
          streammetrics eval holdout.csv --config gate.toml
          --markdown "$GITHUB_STEP_SUMMARY" --report report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
