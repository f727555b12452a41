# The last part of the trip. flight.yaml says how to try it.
name: car
description: Have a car brought to the hotel once that is reserved.

trigger:
  start: HotelReserved
  compensate: TripBookingCancelled
  failed: TripBookingCancelled

inputs:
  traveller: {type: string}
  hotel: {type: string}
  api: {type: string}
  sold_out: {type: string, default: none}

steps:
  - id: rental
    http:
      url: ${{ inputs.api }}/cars
      headers:
        Demo-Sold-Out: ${{ inputs.sold_out }}
      json:
        traveller: ${{ inputs.traveller }}
        deliver_to: ${{ inputs.hotel }}
    compensate:
      http:
        method: DELETE
        url: ${{ inputs.api }}/cars/by-key/${{ step.key }}

outputs:
  car: ${{ steps.rental.json.id }}
