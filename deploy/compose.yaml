# A coordinator and two sites with a GPU each. On separate machines, start one service on each.
# $FEDERATION is a folder with kits/, data/a, data/b, results/a, results/b and runs/.
name: trellis

x-party: &party
  image: trellis
  pull_policy: never
  user: ${OWNER:?set OWNER to the user and group id that own the kits}
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  coordinator:
    <<: *party
    command: [coordinator, /kit]
    # Only if OWNER is root: nginx then hands its workers and their folder to `nobody`.
    cap_add: [CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID]
    ports: ["8443:8443"]
    volumes:
      - ${FEDERATION:?set FEDERATION to the folder that holds kits}/kits/coordinator:/kit:ro
      - ${FEDERATION}/runs:/runs

  site-a:
    <<: *party
    command: &join [site, /kit, --data, /data, --out, /results, --device, cuda]
    volumes:
      - ${FEDERATION}/kits/a:/kit:ro
      - ${FEDERATION}/data/a:/data:ro
      - ${FEDERATION}/results/a:/results
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, capabilities: [gpu], device_ids: ["${GPU_A:-0}"]}

  site-b:
    <<: *party
    command: *join
    volumes:
      - ${FEDERATION}/kits/b:/kit:ro
      - ${FEDERATION}/data/b:/data:ro
      - ${FEDERATION}/results/b:/results
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, capabilities: [gpu], device_ids: ["${GPU_B:-1}"]}
