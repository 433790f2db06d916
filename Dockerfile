# Two targets: `runtime` runs any service, and `worker` adds the agents. See docs/operating/deploying.md.

# The binary and Node are copied onto BASE_IMAGE, so keep all three on one Debian release.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG NODE_IMAGE=node:22-bookworm-slim
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --package regatta \
    && cp target/release/regatta /regatta

FROM ${NODE_IMAGE} AS node

# Each target adds the binary last, so that a change to the source reinstalls nothing.
FROM ${BASE_IMAGE} AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 regatta \
    && useradd --uid 10001 --gid regatta --create-home regatta \
    && install --directory --owner regatta --group regatta /var/lib/regatta
ENV HOME=/home/regatta \
    REGATTA_HOME=/var/lib/regatta/home \
    REGATTA_OPS_LISTEN=0.0.0.0:7421
# By number, which is how Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/regatta
EXPOSE 7420 7421
# tini reaps orphans, and passes SIGTERM to Regatta alone so that jobs outlive the start of a drain.
ENTRYPOINT ["tini", "--", "regatta"]

FROM base AS runtime
COPY --from=build /regatta /usr/local/bin/regatta
CMD ["--help"]

FROM base AS worker
USER root
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
# The versions that .ci/install has tested.
ARG AGENTS="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3"
# More Debian packages, for a toolchain that needs no Dockerfile of its own.
ARG PACKAGES=""
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bash curl procps ${PACKAGES} \
    && ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && HOME=/tmp/install npm install --global --no-audit --no-fund ${AGENTS} \
    && rm -rf /tmp/* /var/lib/apt/lists/*
COPY --from=build /regatta /usr/local/bin/regatta
USER 10001:10001
CMD ["serve", "worker-host"]
