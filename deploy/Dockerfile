# One image for the coordinator and the sites. PyTorch's wheels bring their own CUDA libraries.
# From the repository's root: docker build -f deploy/Dockerfile -t trellis .
FROM python:3.11-slim-bookworm AS build

# Only the wheel leaves this stage, and it holds code alone, wherever kits lie in the checkout.
COPY pyproject.toml README.md LICENSE /src/
COPY client_app /src/client_app
COPY fedcore /src/fedcore
COPY server_app /src/server_app
COPY trellis /src/trellis
RUN pip wheel --no-deps --wheel-dir /wheel /src

FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends nginx-light \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /wheel
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt torch
COPY --from=build /wheel ./
RUN pip install --no-cache-dir --constraint constraints.txt "$(echo ./*.whl)[molecules]"

# Only a kit's owner can read it, so a container runs under that user's id, whatever it is.
RUN useradd --uid 1000 trellis
USER 1000
ENV HOME=/tmp USER=trellis NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /tmp
ENTRYPOINT ["trellis"]
