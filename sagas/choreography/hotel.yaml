# The second part of the trip. flight.yaml says how to try it.
name: hotel
description: Book a room once the flight is reserved.

trigger:
  start: FlightReserved
  compensate: TripBookingCancelled
  failed: TripBookingCancelled

inputs:
  traveller: {type: string}
  city: {type: string}
  api: {type: string}
  sold_out: {type: string, default: none}

steps:
  - id: room
    http:
      url: ${{ inputs.api }}/hotels
      headers:
        Demo-Sold-Out: ${{ inputs.sold_out }}
      json:
        traveller: ${{ inputs.traveller }}
        city: ${{ inputs.city }}
    compensate:
      http:
        method: DELETE
        url: ${{ inputs.api }}/hotels/by-key/${{ step.key }}

  - id: announce
    publish:
      event: HotelReserved
      data:
        traveller: ${{ inputs.traveller }}
        hotel: ${{ steps.room.json.id }}
        api: ${{ inputs.api }}
        sold_out: ${{ inputs.sold_out }}
    compensate: none

outputs:
  hotel: ${{ steps.room.json.id }}
