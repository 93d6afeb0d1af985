# From the repository's root:
#   docker build -f infra/Dockerfile -t distgraph:cpu .
#   docker build -f infra/Dockerfile -t distgraph:cuda --build-arg TORCH=cu130 .
#
# One base serves both: PyTorch's wheels bring CUDA and NCCL, and Ray wants one Python on all nodes.
FROM python:3.14-slim-bookworm

ARG TORCH=cpu

# The cluster launcher needs ssh and rsync, KubeRay's older probes wget, LightGBM OpenMP, and Triton
# a compiler. Debian drops superseded versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync wget \
    && if [ "$TORCH" != cpu ]; then apt-get install --yes --no-install-recommends g++; fi \
    && rm -rf /var/lib/apt/lists/*

# A layer of its own, so that a change to the source does not fetch gigabytes again.
RUN --mount=type=bind,source=constraints.txt,target=/constraints.txt \
    pip install --no-cache-dir --constraint /constraints.txt \
        --index-url "https://download.pytorch.org/whl/$TORCH" torch

# With boto3, a head from the cluster launcher can start its workers.
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt \
        "/source[s3,predict,classify]" "ray==2.61.0" "boto3>=1.34"

# The cluster launcher mounts the token into ~/.ray, readable only by the host's user 1000.
RUN useradd --create-home --uid 1000 --shell /bin/bash distgraph \
    && install --directory --owner distgraph --group distgraph /scratch /home/distgraph/.ray
USER 1000:1000
WORKDIR /home/distgraph

# Even with statistics off, a head posts one report, and without this file probes cloud metadata.
RUN echo '{}' > /home/distgraph/ray_bootstrap_config.yaml
ENV HOME=/home/distgraph \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/

# All that grows with the data goes to /scratch. Ray's logs stay where KubeRay looks for them.
ENV XDG_CACHE_HOME=/scratch/cache \
    TMPDIR=/scratch \
    RAY_TMPDIR=/tmp

# By default `ray job stop` kills a job after 3 seconds, too soon for a checkpoint.
ENV RAY_JOB_STOP_WAIT_TIME_S=300 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1

CMD ["distgraph", "--help"]
