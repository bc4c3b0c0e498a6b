# From the top of the repository: docker build --file deploy/Dockerfile --tag agent .
# Tasks need their project's tools too: start your own image FROM this one, or copy /usr/local/bin/agent into it.
FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/cli --root /usr/local --profile dist

FROM debian:bookworm-slim
# CI systems make the checkout as another user than the job's, and git would refuse it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*' \
    && useradd --create-home --uid 10001 agent
COPY --from=build /usr/local/bin/agent /usr/local/bin/agent
USER 10001
WORKDIR /home/agent
RUN agent demo
# tini passes signals on, and reaps what commands leave behind.
ENTRYPOINT ["tini", "--"]
CMD ["agent", "--help"]
