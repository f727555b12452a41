saga: ../choreography/hotel.yaml

inputs: {traveller: Ada, city: Lisbon, api: "http://agency"}

given:
  room: {json: {id: H1}}

cases:
  - name: the next saga is told which hotel it is
    expect:
      status: completed
      sent:
        announce: {event: HotelReserved, data: {traveller: Ada, hotel: H1}}

  - name: a cancellation gives the room back
    then: compensate
    expect:
      status: compensated
      sent:
        undo room: {method: DELETE, url: "http://agency/hotels/by-key/<key>"}
