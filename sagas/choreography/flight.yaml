# A trip with no coordinator: flight, hotel and car know only each other's events.
#
#   nats-server -js -a 127.0.0.1 &
#   export SAGACTL_BROKER=nats://127.0.0.1:4222
#   sagactl listen sagas/choreography/*.yaml &
#
#   sagactl run sagas/choreography/flight.yaml                    book all three
#   sagactl run sagas/choreography/flight.yaml -i sold_out=car    hotel and flight are cancelled
name: flight
description: Book a flight, which sets the rest of the trip going.

trigger:
  compensate: TripBookingCancelled
  failed: TripBookingCancelled

inputs:
  traveller: {type: string, default: Ada Lovelace}
  city: {type: string, default: Lisbon}
  api:
    description: The URL of an agency that is already running.
    type: string
    default: ""
  sold_out:
    description: The booking that the sample agency refuses.
    enum: [none, flight, hotel, car]
    default: none

steps:
  - id: agency
    shell: if [ -n "$INPUT_API" ]; then echo "$INPUT_API"; else python3 ../standins start; fi
    idempotent: true
    compensate: none

  - id: seat
    http:
      url: ${{ steps.agency.stdout }}/flights
      headers:
        Demo-Sold-Out: ${{ inputs.sold_out }}
      json:
        traveller: ${{ inputs.traveller }}
        to: ${{ inputs.city }}
    compensate:
      http:
        method: DELETE
        url: ${{ steps.agency.stdout }}/flights/by-key/${{ step.key }}

  - id: announce
    publish:
      event: FlightReserved
      data:
        traveller: ${{ inputs.traveller }}
        city: ${{ inputs.city }}
        api: ${{ steps.agency.stdout }}
        sold_out: ${{ inputs.sold_out }}
    compensate: none

outputs:
  flight: ${{ steps.seat.json.id }}
  trip: sagactl history --find ${{ run.correlation_id }}
