# Races an issue into a pull request when a maintainer labels it `regatta`. Put this in .github/workflows/.
#
# It needs the secrets ANTHROPIC_API_KEY and CODEX_API_KEY, the variable REGATTA_GIT_URL with Regatta's
# repository, and the setting "Allow GitHub Actions to create and approve pull requests". The issue's
# text becomes the agents' task, so read it before you label it.
name: Race an issue

on:
  issues:
    types: [labeled]

permissions:
  contents: write
  issues: read
  pull-requests: write

concurrency: regatta-${{ github.event.issue.number }}

jobs:
  race:
    if: github.event.label.name == 'regatta'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          # Otherwise the token is in a file that agents can read.
          persist-credentials: false

      - name: Install
        env:
          SOURCE: ${{ vars.REGATTA_GIT_URL }}
        run: |
          cargo install --locked --git "$SOURCE" regatta
          npm install --global @anthropic-ai/claude-code @openai/codex
          git config --global user.name 'github-actions[bot]'
          git config --global user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git config --global credential.https://github.com.helper '!gh auth git-credential'

      - name: Race
        env:
          ISSUE: ${{ github.event.issue.html_url }}
          GITHUB_TOKEN: ${{ github.token }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.CODEX_API_KEY }}
        run: regatta race --issue "$ISSUE" --budget 10 --land pr

      - name: Report
        if: always()
        run: regatta report --output "$RUNNER_TEMP/race.html"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: race
          path: ${{ runner.temp }}/race.html
